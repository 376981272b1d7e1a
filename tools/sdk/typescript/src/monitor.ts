/** Lets one task wait for what another changes. */
export class Monitor {
  #waiting: (() => void)[] = [];

  /** Call it after each change. */
  notify(): void {
    for (const wake of this.#waiting.splice(0)) wake();
  }

  async until(holds: () => unknown): Promise<void> {
    while (!holds()) await new Promise<void>((wake) => this.#waiting.push(wake));
  }
}
