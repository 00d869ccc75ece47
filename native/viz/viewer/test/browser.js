// Opens the pages that `test/core/viewer_test.exs` wrote.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { launch } from "./chromium.js";

const browser = await launch();
after(() => browser.close());

export const pathOf = (file) => join(process.env.PAGES, file);
export const urlOf = (file) => pathToFileURL(pathOf(file)).href;

/** A test that also fails if the page reports an error or asks for anything but a file. */
export function pageTest(title, file, check) {
  test(title, async () => {
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, offline: true });
    const faults = [];
    page.setDefaultTimeout(10_000);
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on(
      "request",
      (request) => /^(file|blob):/.test(request.url()) || faults.push(request.url()),
    );
    try {
      await page.goto(urlOf(file));
      await check(page);
    } finally {
      await page.close();
      assert.deepEqual(faults, []);
    }
  });
}

export const drawn = (page, kind = ":not(.stub)") =>
  page.$$eval(`#viewport [data-op]${kind}`, (boxes) => boxes.map((box) => box.dataset.op));

export const primary = async (page) => (await drawn(page, ".primary"))[0];
export const heading = (page, op) => page.locator(`#viewport [data-op="${op}"] > text`).first();
export const frame = (page) => page.locator("#viewport svg").boundingBox();

export async function downloaded(page, button) {
  const [download] = await Promise.all([page.waitForEvent("download"), page.click(button)]);
  return readFileSync(await download.path(), "utf8");
}

/** What is wrong with the SVG on the page: text on text or outside its box, and edges through text. */
export function blemishes(page) {
  return page.evaluate(() => {
    const all = (selector) => [...document.querySelectorAll(`svg ${selector}`)];
    const texts = all("text")
      .filter((text) => text.textContent)
      .map((text) => [text, text.getBoundingClientRect()]);
    const scale = all("g")[0].getScreenCTM().a;
    const slack = 1.5 * scale;
    const found = [];
    for (const [index, [text, a]] of texts.entries()) {
      const box = text.parentNode.querySelector(":scope > rect").getBoundingClientRect();
      if (a.left < box.left - slack || a.right > box.right + slack)
        found.push(`outside: ${text.textContent}`);
      for (const [other, b] of texts.slice(index + 1)) {
        const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
        const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
        if (across > slack && down > slack)
          found.push(`${text.textContent} on ${other.textContent}`);
      }
    }
    for (const path of all("g > path")) {
      for (let along = 0; along < path.getTotalLength(); along += 4) {
        const { x, y } = path.getPointAtLength(along).matrixTransform(path.getScreenCTM());
        const hit = texts.find(
          ([, r]) => r.left < x && x < r.right && r.top + slack < y && y < r.bottom - slack,
        );
        if (hit) found.push(`edge through ${hit[0].textContent}`);
      }
    }
    return found;
  });
}
