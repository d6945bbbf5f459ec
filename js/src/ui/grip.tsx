import { useRef } from "preact/hooks";

interface Props {
  class: string;
  label: string;
  /** 1 if dragging down makes the value grow, else -1. */
  direction: number;
  value(): number;
  onChange(value: number): void;
}

const KEY_STEP = 40;

/** A horizontal border that can be dragged, or moved with the arrow keys. */
export function Grip({ class: name, label, direction, value, onChange }: Props) {
  const held = useRef<{ y: number; value: number } | undefined>(undefined);
  return (
    <button
      type="button"
      class={`grip ${name}`}
      aria-label={label}
      onPointerDown={(event) => {
        event.currentTarget.setPointerCapture(event.pointerId);
        held.current = { y: event.clientY, value: value() };
      }}
      onPointerMove={({ clientY }) =>
        held.current && onChange(held.current.value + direction * (clientY - held.current.y))
      }
      onLostPointerCapture={() => {
        held.current = undefined;
      }}
      onKeyDown={(event) => {
        const step = { ArrowUp: -KEY_STEP, ArrowDown: KEY_STEP }[event.key];
        if (!step) return;
        event.preventDefault();
        onChange(value() + direction * step);
      }}
    />
  );
}
