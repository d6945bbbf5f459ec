import type { Activity } from "../state/activity";
import { IconButton } from "./controls";

/** Errors, warnings and progress, over the top of the panes. */
export function Notices({ activity }: { activity: Activity }) {
  return (
    <div class="notices">
      {[...activity.tasks].map(({ label, part }) => (
        <div key={label} class="notice task">
          <span>{label}…</span>
          {/* Not a progress element, whose animation would stop while a large graph is laid out. */}
          <div role="progressbar" aria-label={label} aria-valuenow={part && Math.round(100 * part)}>
            <i class={part === undefined ? "endless" : ""} style={{ width: `${100 * (part ?? 0.3)}%` }} />
          </div>
        </div>
      ))}
      {activity.notices.map((notice) => (
        <div
          key={notice.text}
          class={`notice ${notice.kind}`}
          role={notice.kind === "error" ? "alert" : "status"}
        >
          <span>{notice.text}</span>
          <IconButton icon="close" label="Dismiss" onClick={() => activity.dismiss(notice)} />
        </div>
      ))}
    </div>
  );
}
