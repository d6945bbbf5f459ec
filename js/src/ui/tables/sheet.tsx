/** What the tables share: rows that select their nodes. */
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { NodeRef } from "../../model/model";
import type { Selection } from "../../state/selection";
import type { Store } from "../../state/store";
import { useFirst } from "../controls";

interface Props<Row> {
  name: string;
  store: Store;
  rows: Row[];
  /** Shown if there are no rows. */
  empty: string;
  controls?: ComponentChildren;
  head?: ComponentChildren;
  cells(row: Row): ComponentChildren;
  nodes(row: Row): NodeRef[];
  /** The right and left arrow keys open and close a row. Enter, without `open`, does either. */
  onFold?(row: Row, open?: boolean): void;
  /** What a reader must know before the rows. */
  caveats?: string[];
  /** What stands before the table, or beside it where there is room. */
  aside?: ComponentChildren;
}

const FIRST_ROWS = 60;

export function Sheet<Row>({
  name,
  store,
  rows,
  empty,
  controls,
  head,
  cells,
  nodes,
  onFold,
  caveats,
  aside,
}: Props<Row>) {
  const [shown, more] = useFirst(rows, FIRST_ROWS);
  const [picked, setPicked] = useState<{ row: Row; selection: Selection }>();
  const pick = (row: Row, event: { shiftKey: boolean }) => {
    store.pick(nodes(row), event);
    setPicked({ row, selection: store.selection });
  };
  const onKeyDown = (row: Row, event: KeyboardEvent) => {
    const { nextElementSibling: next, previousElementSibling: previous } = event.currentTarget as Element;
    if (event.key === "Enter" || event.key === " ") {
      if (event.target !== event.currentTarget) return; // the row's own button
      pick(row, event);
      if (event.key === "Enter") onFold?.(row);
    } else if (event.key === "ArrowDown") (next as HTMLElement | null)?.focus();
    else if (event.key === "ArrowUp") (previous as HTMLElement | null)?.focus();
    else if (event.key === "ArrowRight" || event.key === "ArrowLeft")
      onFold?.(row, event.key === "ArrowRight");
    else return;
    event.preventDefault();
  };
  return (
    <>
      <div class="controls">{controls}</div>
      <div class={`sheet ${name.toLowerCase()} ${aside ? "parted" : ""}`} role="tabpanel" aria-label={name}>
        {aside}
        <div class="listed">
          {caveats?.map((text) => (
            <p key={text} class="flag caveat">
              {text}
            </p>
          ))}
          {rows.length ? (
            <table>
              {head && <thead>{head}</thead>}
              <tbody>
                {shown.map((row, i) => (
                  <tr
                    key={i}
                    tabIndex={i ? -1 : 0}
                    aria-current={picked?.row === row && picked.selection === store.selection}
                    onClick={(event) => pick(row, event)}
                    onKeyDown={(event) => onKeyDown(row, event)}
                  >
                    {cells(row)}
                  </tr>
                ))}
              </tbody>
            </table>
          ) : (
            <p class="empty muted">{empty}</p>
          )}
          {more}
        </div>
      </div>
    </>
  );
}

export const percentWidth = (part: number, whole: number) => ({
  width: `${whole ? (100 * part) / whole : 0}%`,
});
