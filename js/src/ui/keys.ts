/** Sends keys to the search box and the graphs, wherever in the view the user last clicked. */
import type { RefObject } from "preact";
import { useLayoutEffect } from "preact/hooks";
import type { Board } from "../board/board";
import { pressKey } from "../board/keys";

/** `alone` is true on a saved page, where all keys are the view's even before anything has the focus. */
export function useKeys(
  root: RefObject<HTMLElement | null>,
  board: RefObject<Board | undefined>,
  alone: boolean,
): void {
  useLayoutEffect(() => {
    const app = root.current as HTMLElement;
    const onKeyDown = (event: KeyboardEvent) => {
      if (event.ctrlKey || event.metaKey) return;
      event.stopPropagation(); // a notebook has a shortcut on nearly every letter
      const target = event.composedPath()[0] as Element;
      if (event.defaultPrevented || event.altKey || target.matches("input:not([type=checkbox]), textarea"))
        return;
      if (event.key === "/") {
        event.preventDefault();
        app.querySelector<HTMLInputElement>("[type=search]")?.select();
        app.querySelector<HTMLInputElement>("[type=search]")?.focus();
        return;
      }
      const presses = (event.key === "Enter" || event.key === " ") && target.matches("button, summary");
      if (board.current && !presses && !target.closest("select, .popover")) pressKey(board.current, event);
    };
    // A click often removes the button that it was on, and the focus would then leave the view.
    const keepFocus = () =>
      setTimeout(() => {
        if (document.activeElement === document.body) app.focus({ preventScroll: true });
      });
    const controller = new AbortController();
    const { signal } = controller;
    app.addEventListener("keydown", onKeyDown, { signal });
    app.addEventListener("click", keepFocus, { signal, capture: true });
    if (alone) document.addEventListener("keydown", onKeyDown, { signal });
    return () => controller.abort();
  }, []);
}
