/** The choice of what colour means. */
import { BUILT_IN, colorChoices } from "../../model/colors";
import type { Store } from "../../state/store";
import { Choice } from "../controls";

export function Colours({ store, compact }: { store: Store; compact: boolean }) {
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
