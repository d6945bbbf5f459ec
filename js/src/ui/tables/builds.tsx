/** What the tabs about times share. */
import type { Store } from "../../state/store";
import { Choice } from "../controls";

export const NO_TIMINGS =
  "No stage has timings. Add a profile, or measure a live model with stagemap.profile.";

export const OverheadKey = () => (
  <span class="key muted" title="The time of layers that do none of the source's work, such as reformats">
    <i class="overhead" /> overhead
  </span>
);

/** The build whose times are shown, where there are several. */
export function BuildChoice({ store }: { store: Store }) {
  const builds = store.model.stages.filter((stage) => stage.profile);
  if (builds.length < 2) return null;
  return (
    <Choice
      label="Build"
      value={store.options.timed}
      options={builds.map(({ name, title }) => [name, title])}
      onChange={(timed) => store.update({ timed })}
    />
  );
}
