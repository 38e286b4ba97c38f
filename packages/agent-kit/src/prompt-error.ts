/** A prompt could not be made. The message holds no row and no instructions, so it is safe to log. */
export class PromptError extends Error {
  override readonly name = "PromptError";
}
