import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

/** Starts the Chromium on PATH. */
export function launch() {
  const programs = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  return chromium.launch({ executablePath: programs.find(existsSync) });
}
