// Each checker sees only what crosses the edge of a process, and knows nothing of how the product gets there.

export class Violation extends Error {
  constructor(checker, message) {
    super(`${checker}: ${message}`);
    this.checker = checker;
  }
}
