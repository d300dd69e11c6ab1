// The scenarios of filesystem.mjs that a 1.x SDK has the calls for.

import * as scenarios from "./filesystem.mjs";

export async function makeListRenameAndRemove(context) {
  await scenarios.makeListRenameAndRemove(context);
}

export async function watchUntilTheRootGoes(context) {
  await scenarios.watchUntilTheRootGoes(context);
}
