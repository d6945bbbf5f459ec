/** The one way in which state tells of its changes. */
export class Emitter<Change = void> {
  private readonly listeners = new Set<(change: Change) => void>();

  /** Returns the way to stop. */
  subscribe(listener: (change: Change) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  protected emit(change: Change): void {
    for (const listener of [...this.listeners]) listener(change);
  }
}
