/** What the two listings of the Source tab share. */

/** Scrolls to the selected line or, in a sheet that has just opened, to the one that matters most. */
export function reveal(sheet: HTMLElement, mayOpen: boolean) {
  const row = sheet.querySelector<HTMLElement>(
    mayOpen && !sheet.scrollTop ? ".hottest" : "[aria-current=true]",
  );
  const top = row ? row.offsetTop - sheet.scrollTop : 0;
  if (row && (top < 48 || top > sheet.clientHeight - 24)) sheet.scrollTop += top - sheet.clientHeight / 2;
}

export function onRowKey(event: KeyboardEvent, pick: () => void) {
  const row = event.currentTarget as HTMLElement;
  const rows = [...(row.parentElement as HTMLElement).querySelectorAll<HTMLElement>("tr[tabindex]")];
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (step) rows[rows.indexOf(row) + step]?.focus();
  else if (event.key === "Enter" || event.key === " ") pick();
  else return;
  event.preventDefault();
}
