/** The Stages menu. A page has no kernel, so there it only shows, hides and reorders. */
import { useState } from "preact/hooks";
import type { Stage } from "../model/stage";
import { MAX_PANES, type Store } from "../store";
import type { View } from "../view";
import { Check, Choice, IconButton } from "./controls";

export function Stages({ view, store }: { view: View; store: Store }) {
  const { stages, model } = store;
  const { kernel } = view.host;
  const shown = store.panes.map((diagram) => diagram.stage);
  const show = (stage: Stage, on: boolean) => {
    const hidden = stages.filter((own) => (own === stage ? !on : !shown.includes(own)));
    store.update({ hidden: hidden.map(({ name }) => name) });
  };
  const parents = (stage: Stage): [string | null, string][] => {
    const below = [stage, ...model.lineage(stage)];
    const others = stages.filter((other) => !below.includes(other));
    return [[null, "(the root)"], ...others.map(({ name }): [string, string] => [name, name])];
  };
  return (
    <>
      <table class="stages">
        <thead>
          <tr>
            <th>Stage</th>
            <th>File</th>
            <th>Made from</th>
          </tr>
        </thead>
        <tbody>
          {stages.map((stage, i) => (
            <tr key={stage.name}>
              <td>
                <Check
                  label={stage.name}
                  checked={shown.includes(stage)}
                  disabled={shown.length === (shown.includes(stage) ? 1 : MAX_PANES)}
                  onChange={(on) => show(stage, on)}
                />
              </td>
              <td class="muted cut" title={stage.data.file}>
                {stage.data.file}
              </td>
              <td>
                {kernel ? (
                  <Choice
                    label={`Parent of ${stage.name}`}
                    value={model.parentOf(stage)?.name ?? null}
                    options={parents(stage)}
                    onChange={(parent) => view.ask("Mapping", "set_parent", { stage: stage.name, parent })}
                  />
                ) : (
                  model.parentOf(stage)?.name
                )}
              </td>
              <td class="actions">
                <IconButton
                  icon="up"
                  label={`Move ${stage.name} left`}
                  disabled={!i}
                  onClick={() => view.move(stage, stages[i - 1])}
                />
                <IconButton
                  icon="down"
                  label={`Move ${stage.name} right`}
                  disabled={!stages[i + 1]}
                  onClick={() => view.move(stage, stages[i + 1])}
                />
                {kernel && (
                  <IconButton
                    icon="close"
                    label={`Remove ${stage.name}`}
                    disabled={stages.length === 1}
                    onClick={() => view.ask(`Removing ${stage.name}`, "remove", { stage: stage.name })}
                  />
                )}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {stages.length > MAX_PANES && <p class="muted">Up to {MAX_PANES} stages are drawn at a time.</p>}
      {kernel && <Adding view={view} />}
    </>
  );
}

function Adding({ view }: { view: View }) {
  const [path, setPath] = useState("");
  const add = async (event: Event) => {
    event.preventDefault();
    if (await view.ask(`Adding ${path}`, "add_path", { path: path.trim() })) setPath("");
  };
  const chooseFiles = () => {
    const input = Object.assign(document.createElement("input"), { type: "file", multiple: true });
    input.onchange = () => view.addFiles([...(input.files ?? [])]);
    input.click();
  };
  return (
    <>
      <h3>Add a stage or a profile</h3>
      <form onSubmit={add}>
        <input
          aria-label="Path"
          placeholder="A path on the kernel's machine"
          spellcheck={false}
          required
          value={path}
          onInput={(event) => setPath(event.currentTarget.value)}
        />
        <button type="submit">Add</button>
        <button type="button" onClick={chooseFiles}>
          Upload…
        </button>
      </form>
      <p class="muted">Or drop files anywhere on the view.</p>
    </>
  );
}
