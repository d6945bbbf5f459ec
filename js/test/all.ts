import "./layout.test";
import "./scene.test";
import "./store.test";
