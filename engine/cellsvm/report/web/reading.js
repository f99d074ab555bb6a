// How a file was read.

import { facts } from "./dom.js";
import { grouped } from "./format.js";

export const MARK_NAMES = {
  ",": "comma",
  ".": "point",
  ";": "semicolon",
  "\t": "tab",
  "|": "bar",
  " ": "blanks",
};

export function readingFacts(reading) {
  const pairs = (map) =>
    Object.entries(map)
      .map(([name, value]) => `${name}: ${value}`)
      .join(", ");
  return facts([
    ["Format", reading.format],
    ["Packed with", reading.compression],
    ["File in the archive", reading.member],
    ["Sheet", reading.sheet],
    ["Encoding", reading.encoding],
    ["Column names", reading.header ? "from the file" : "none, so they are numbered"],
    ["Delimiter", MARK_NAMES[reading.delimiter] ?? reading.delimiter],
    ["Decimal mark", reading.decimal_is_known && MARK_NAMES[reading.decimal]],
    ["Order of dates", pairs(reading.date_orders)],
    ["Types that were set", pairs(reading.types)],
    ["Features count from", reading.zero_based === null ? null : String(Number(!reading.zero_based))],
    ["Titles skipped", reading.title_rows.join(" | ")],
    ["Units and totals skipped", reading.margin_rows.join(" | ")],
    ["Empty rows skipped", reading.empty_rows > 0 && grouped(reading.empty_rows)],
  ]);
}
