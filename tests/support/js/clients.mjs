// Loads the packages that scripts/setup-clients installs, which are outside the project's tree.

import { createRequire } from "node:module";
import { join } from "node:path";
import process from "node:process";

export const loadClient = createRequire(join(process.env.ENVD_JAVASCRIPT_CLIENTS, "package.json"));
