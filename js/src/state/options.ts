/** The settings of a view, with a default for each that was not given or no longer makes sense. */
import { colorChoices } from "../model/colors";
import type { Model } from "../model/model";
import type { ViewState } from "../payload";

export type Options = Required<Omit<ViewState, "selection" | "open" | "open_for" | "timed">> &
  Pick<ViewState, "timed">;

/** With this many timed builds, the chart of them all says more than the table of one. */
const MANY_BUILDS = 3;
const CRAMPED_PANE = 230;

/** `room` is the width that each pane would have if all were drawn. */
export function optionsOf(model: Model, given: ViewState, room: number): Options {
  const { profiles, findings, comparisons, changes } = model.payload;
  const builds = profiles.map(({ stage }) => model.stages[stage].name);
  const many = builds.length >= MANY_BUILDS;
  // Where room is short, the source and what runs matter more than the formats between them.
  const between = model.stages.filter((stage) => stage !== model.root && !stage.profile);
  // The view opens on the answer: for two builds, that is why they differ.
  const timed = many ? "Charts" : comparisons.some((pair) => pair.explanations) ? "Compare" : "Hotspots";
  const answering = builds.length ? timed : findings.length ? "Findings" : "Unmatched";
  return {
    color_by:
      colorChoices(model).find((own) => own === given.color_by) ?? (builds.length ? "time" : "operation"),
    show_shapes: given.show_shapes ?? false,
    show_constants: given.show_constants ?? false,
    level: given.level ?? true,
    source_lines: given.source_lines ?? true,
    hidden:
      given.hidden?.filter((name) => model.stage(name)) ??
      (many && room < CRAMPED_PANE ? between.map(({ name }) => name) : []),
    order: given.order ?? [],
    peaks: given.peaks ?? {},
    tab: given.tab ?? (changes.length ? "Source" : answering),
    timed: builds.find((name) => name === given.timed) ?? builds.at(-1),
  };
}
