// Named horizontal bars, for importances, shares, probabilities and contributions.

import { literal, namedAxis, seriesColour } from "./plot.js";

const BAR_PIXELS = 26;

/** For `plot`, from [name, value] pairs. `write` puts a value into words. */
export function bars(entries, write) {
  const values = entries.map(([, value]) => value);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  return (width) => {
    const room = ((high - low || 1) * 150) / width; // for the figure beside the longest bar
    return {
      traces: [
        {
          type: "bar",
          orientation: "h",
          x: values,
          y: [...values.keys()],
          text: values.map((value) => write(value)),
          textposition: "outside",
          cliponaxis: false,
          hovertext: entries.map(([name, value]) => `${literal(name)}: ${write(value)}`),
          marker: { color: values.map((value) => seriesColour(Number(value < 0))), cornerradius: 3 },
        },
      ],
      x: { visible: false, range: [low && low - room, high + room] },
      y: {
        ...namedAxis(
          entries.map(([name]) => name),
          Math.round(width / 20),
        ),
        autorange: "reversed",
      },
      height: 24 + entries.length * Math.min(Math.max(BAR_PIXELS, 280 / entries.length), 38),
      layout: { bargap: 0.3 },
    };
  };
}
