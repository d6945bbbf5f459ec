import { useMemo, useState } from "preact/hooks";
import { clamp } from "../../model/collections";
import { formatCount } from "../../model/format";
import { refs } from "../../model/model";
import { type Hit, search } from "../../model/search";
import type { Store } from "../../state/store";
import { Icon } from "../controls";

export function Search({ store, leave }: { store: Store; leave(): void }) {
  const { model } = store;
  const [typed, setTyped] = useState("");
  const [open, setOpen] = useState(false);
  const [active, setActive] = useState(0);
  const { hits, total } = useMemo(() => search(model, store.diagram, typed), [model, typed]);

  const choose = (hit: Hit | undefined, event: { shiftKey: boolean }) => {
    if (!hit) return;
    store.pick(refs(hit.stage, hit.nodes), event);
    setOpen(false);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const { value } = event.currentTarget as HTMLInputElement;
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    // Enter may come before the list has caught up with the typing.
    if (event.key === "Enter")
      choose(value === typed ? hits[active] : search(model, store.diagram, value).hits[0], event);
    else if (step) {
      setActive(clamp(active + step, 0, hits.length - 1));
      setOpen(true);
    } else if (event.key === "Escape") leave();
    else return;
    event.preventDefault();
  };
  const listed = open && typed.trim() !== "";
  return (
    <div class="search">
      <Icon name="search" />
      <input
        type="search"
        aria-label="Search"
        aria-activedescendant={listed && hits.length ? `hit-${active}` : undefined}
        placeholder="Ops, modules, tensors, lines"
        autocomplete="off"
        spellcheck={false}
        onInput={(event) => {
          setTyped(event.currentTarget.value);
          setActive(0);
          setOpen(true);
        }}
        onFocus={() => setOpen(true)}
        onBlur={() => setOpen(false)}
        onKeyDown={onKeyDown}
      />
      {!typed && <kbd>/</kbd>}
      {listed && (
        <div
          class="popover hits"
          role="listbox"
          aria-label="Hits"
          onMouseDown={(event) => event.preventDefault()}
        >
          {hits.map((hit, i) => (
            <button
              key={i}
              id={`hit-${i}`}
              ref={(element) => (i === active ? keepInView(element) : undefined)}
              type="button"
              role="option"
              class="entry"
              tabIndex={-1}
              aria-selected={i === active}
              onClick={(event) => choose(hit, event)}
            >
              <span class="cut">{hit.text}</span>
              <span class="muted cut">
                {hit.stage.title} · {hit.note}
              </span>
            </button>
          ))}
          {total > hits.length && (
            <p class="muted">{formatCount(total - hits.length)} more. Type more to narrow them.</p>
          )}
          {!total && <p class="muted">Nothing matches.</p>}
        </div>
      )}
    </div>
  );
}

/** Scrolls the list alone. `scrollIntoView` would move the notebook too. */
function keepInView(element: HTMLElement | null): void {
  const list = element?.parentElement;
  if (!list) return;
  const { offsetTop, offsetHeight } = element;
  list.scrollTop = clamp(list.scrollTop, offsetTop + offsetHeight - list.clientHeight, offsetTop);
}
