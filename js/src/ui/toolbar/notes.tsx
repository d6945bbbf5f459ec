import { useEffect, useState } from "preact/hooks";
import type { Host } from "../../hosts/host";

const PULSE_MS = 2000;
/** A kernel that has not answered in this time is busy. */
const PATIENCE_MS = 700;

/** The Notes menu. It takes no text that could not be saved, and says when some is still on its way. */
export function Notes({ host }: { host: Host }) {
  const { kernel, notesPending } = host;
  const [gone, setGone] = useState(() => !!kernel?.isGone());
  const [late, setLate] = useState(false);
  useEffect(() => {
    const pulse = setInterval(() => setGone(!!kernel?.isGone()), PULSE_MS);
    return () => clearInterval(pulse);
  }, []);
  useEffect(() => {
    setLate(false);
    const timer = setTimeout(() => setLate(!!notesPending), PATIENCE_MS);
    return () => clearTimeout(timer);
  }, [notesPending]);
  return (
    <>
      <textarea
        aria-label="Notes"
        placeholder={`What you found. It is kept with ${kernel ? "the workspace" : "a downloaded page"}.`}
        value={host.notes}
        readOnly={gone}
        onInput={(event) => {
          host.notes = event.currentTarget.value;
        }}
      />
      {gone ? (
        <p class="unsaved" role="status">
          The kernel has stopped or restarted, so notes cannot be saved. Copy what you need, and run the cell
          again.
        </p>
      ) : (
        late && (
          <p class="muted" role="status">
            Not saved yet: waiting for the kernel.
          </p>
        )
      )}
    </>
  );
}
