import "./layout.test";
import "./scene.test";
import "./titles.test";
