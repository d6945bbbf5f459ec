import type { RefObject } from "preact";
import type { Board } from "../../board/board";
import { counted } from "../../model/format";
import type { Session } from "../../state/session";
import type { Store } from "../../state/store";
import { Icon, IconButton, Menu } from "../controls";
import { Colours } from "./colours";
import { Downloads } from "./downloads";
import { Folding } from "./folding";
import { Notes } from "./notes";
import { Search } from "./search";
import { Stages } from "./stages";

interface Props {
  session: Session;
  store: Store;
  board: RefObject<Board | undefined>;
  root: RefObject<HTMLElement | null>;
  compact: boolean;
}

export function Toolbar({ session, store, board, root, compact }: Props) {
  const { level } = store.options;
  const { warnings } = store.model.payload;
  const toggleFullScreen = () =>
    session.activity.run("Changing to full screen", async () =>
      root.current?.matches(":fullscreen") ? document.exitFullscreen() : root.current?.requestFullscreen(),
    );
  return (
    <div class="toolbar">
      <Search store={store} leave={() => board.current?.active.element.focus({ preventScroll: true })} />
      <Colours store={store} compact={compact} />
      <span class="spacer" />
      {warnings.length > 0 && (
        <Menu label={compact ? `⚠ ${warnings.length}` : counted(warnings.length, "warning")} class="warned">
          {() =>
            warnings.map((text) => (
              <p key={text} class="flag">
                {text}
              </p>
            ))
          }
        </Menu>
      )}
      {store.shownStages.length > 1 && (
        <button
          type="button"
          class="level"
          aria-label="Level panes"
          aria-pressed={level}
          title={
            level
              ? "Counterparts stand level, and the panes move together. Click to unlock."
              : "Line the panes up again."
          }
          onClick={() => store.update({ level: !level })}
        >
          <Icon name={level ? "locked" : "unlocked"} />
          {!compact && "Level"}
        </button>
      )}
      <Menu label="Show">{() => <Folding store={store} />}</Menu>
      <Menu label="Stages">{() => <Stages session={session} store={store} />}</Menu>
      <Menu label="Notes" class={session.host.notes && "marked"}>
        {() => <Notes host={session.host} />}
      </Menu>
      <Menu label="Download">
        {(close) => <Downloads session={session} store={store} board={board} close={close} />}
      </Menu>
      {document.fullscreenEnabled && (
        <IconButton icon="expand" label="Full screen" onClick={toggleFullScreen} />
      )}
    </div>
  );
}
