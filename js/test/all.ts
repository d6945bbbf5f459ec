import "./layout.test";
import "./scene.test";
