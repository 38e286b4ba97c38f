// The emitter reads each decorator's arguments from the operation, so there is nothing to do here.
const note = () => {};

export const $decorators = { Admin: { get: note, post: note } };
