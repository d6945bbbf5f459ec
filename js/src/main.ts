/** One app, two hosts: anywidget calls `render`, and a saved page starts it by holding a payload. */
import { PageHost } from "./hosts/page";
import { WidgetHost, type WidgetModel } from "./hosts/widget";
import { mount } from "./ui/mount";

if (document.getElementById("stagemap-payload")) {
  mount(document.getElementById("stagemap") as HTMLElement, new PageHost());
}

export default {
  render({ model, el }: { model: WidgetModel; el: HTMLElement }): () => void {
    const element = el.appendChild(document.createElement("div"));
    const unmount = mount(element, new WidgetHost(model));
    return () => {
      unmount();
      element.remove();
    };
  },
};
