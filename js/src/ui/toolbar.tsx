import type { RefObject } from "preact";
import { useState } from "preact/hooks";
import type { Board } from "../board/board";
import { takePicture } from "../board/picture";
import { BUILT_IN, colorChoices } from "../model/colors";
import { deepest, openToDepth } from "../model/opening";
import type { Store } from "../store";
import type { View } from "../view";
import { Check, Choice, IconButton, Menu } from "./controls";
import { Search } from "./search";
import { Stages } from "./stages";

interface Props {
  view: View;
  store: Store;
  board: RefObject<Board | undefined>;
  root: RefObject<HTMLElement | null>;
  compact: boolean;
}

const MOST_DEPTHS = 6;

export function Toolbar({ view, store, board, root, compact }: Props) {
  const { host } = view;
  const toggleFullScreen = () =>
    view.run("Changing to full screen", async () =>
      root.current?.matches(":fullscreen") ? document.exitFullscreen() : root.current?.requestFullscreen(),
    );
  return (
    <div class="toolbar">
      <Search store={store} />
      <Colours store={store} compact={compact} />
      <span class="spacer" />
      <Menu label="Show">{() => <Folding store={store} />}</Menu>
      <Menu label="Stages">{() => <Stages view={view} store={store} />}</Menu>
      <Menu label="Notes" marked={!!host.notes}>
        {() => (
          <textarea
            aria-label="Notes"
            placeholder={`What you found. It is kept with ${host.kernel ? "the workspace" : "a downloaded page"}.`}
            value={host.notes}
            onInput={(event) => {
              host.notes = event.currentTarget.value;
              view.changed();
            }}
          />
        )}
      </Menu>
      <Menu label="Download">
        {(close) => <Downloads view={view} store={store} board={board} close={close} />}
      </Menu>
      {document.fullscreenEnabled && (
        <IconButton icon="expand" label="Full screen" onClick={toggleFullScreen} />
      )}
    </div>
  );
}

function Colours({ store, compact }: { store: Store; compact: boolean }) {
  const { name } = store.coloring;
  const choices = colorChoices(store.model);
  const titled = (own: string) => (BUILT_IN.includes(own) ? own[0].toUpperCase() + own.slice(1) : own);
  const choose = (color_by: string) => store.update({ color_by });
  return (
    <div class="colours">
      <span class="muted">Colour</span>
      {compact || choices.join("").length > 50 ? (
        <Choice
          label="Colour by"
          value={name}
          options={choices.map((own) => [own, titled(own)])}
          onChange={choose}
        />
      ) : (
        <div class="segments">
          {choices.map((own) => (
            <button key={own} type="button" aria-pressed={own === name} onClick={() => choose(own)}>
              {titled(own)}
            </button>
          ))}
        </div>
      )}
    </div>
  );
}

function Folding({ store }: { store: Store }) {
  const { panes, shown } = store;
  const openTo = (depth: number) => store.update({ open: [...openToDepth(panes, depth)] });
  const depths = Array.from({ length: Math.min(MOST_DEPTHS, deepest(panes)) }, (_, i) => i + 1);
  return (
    <>
      {depths.length > 0 && (
        <>
          <h3>Open modules to depth</h3>
          <div class="segments">
            <button type="button" aria-label="Collapse all" onClick={() => openTo(0)}>
              None
            </button>
            {depths.map((depth) => (
              <button
                key={depth}
                type="button"
                aria-label={`Open to depth ${depth}`}
                onClick={() => openTo(depth)}
              >
                {depth}
              </button>
            ))}
            <button type="button" aria-label="Expand all" onClick={() => openTo(Infinity)}>
              All
            </button>
          </div>
        </>
      )}
      <h3>Also draw</h3>
      <Check
        label="Shape arithmetic"
        checked={shown.shapes}
        onChange={(on) => store.update({ show_shapes: on })}
      />
      <Check
        label="Constants and weight preparation"
        checked={shown.constants}
        onChange={(on) => store.update({ show_constants: on })}
      />
    </>
  );
}

function Downloads({
  view,
  store,
  board,
  close,
}: Pick<Props, "view" | "store" | "board"> & { close(): void }) {
  const { host } = view;
  const { kernel } = host;
  const [sourceLines, setSourceLines] = useState(true);
  const offer = (title: string, note: string, suffix: string, make: () => Promise<Blob>) => {
    const name = `${store.model.lineage()[0].data.file.replace(/\.\w+$|[^\w.-]/g, "") || "stagemap"}.${suffix}`;
    const start = () => {
      close();
      view.run(`Writing ${name}`, async () => save(await make(), name));
    };
    return (
      <button type="button" class="entry" onClick={start}>
        <b>{title}</b>
        <span class="muted">{note}</span>
      </button>
    );
  };
  return (
    <>
      {kernel &&
        offer("Bundle", "Opens again with stagemap.open", "stagemap", () =>
          kernel.download("bundle", store.state, sourceLines),
        )}
      {offer("HTML page", "This view as one file that works offline", "html", () =>
        host.page(store.state, sourceLines),
      )}
      {offer("Picture", "The panes as they stand, as a PNG", "png", () =>
        takePicture(board.current as Board),
      )}
      {kernel && (
        <Check label="Include source paths and lines" checked={sourceLines} onChange={setSourceLines} />
      )}
    </>
  );
}

function save(blob: Blob, name: string): void {
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(blob),
    download: name,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
