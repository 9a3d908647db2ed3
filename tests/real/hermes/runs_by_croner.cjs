// Reads cases as JSON, and prints for each one its runs in milliseconds, or null if it is invalid.
// croner gives the wall-clock times. As in OpenClaw, one that summer time skips is not run, and one
// that it repeats is run the first time.
const { createHash } = require("node:crypto");
const { Cron } = require("croner");

const DAY = 86_400_000;
const { start, end, cases } = JSON.parse(require("node:fs").readFileSync(0));
const formats = new Map();

function offset(zone, moment) {
  if (!formats.has(zone)) {
    formats.set(zone, new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" }));
  }
  const [, sign, hours = 0, minutes = 0] = /GMT(?:(.)(..):(..))?/.exec(formats.get(zone).format(moment));
  return (sign === "-" ? -60_000 : 60_000) * (hours * 60 + Number(minutes));
}

function runs({ id, schedule, hermesZone }) {
  const zone = schedule.tz ?? hermesZone;
  const delay = createHash("sha256").update(id).digest().readUInt32BE(0) % (schedule.staggerMs || 1);
  const cron = new Cron(schedule.expr, { utcOffset: 0 });
  const walls = new Set();
  // From February, croner jumps to a day such as the 30th, and so over the first days of March.
  // It finds those when it is asked in March.
  const march = Date.UTC(new Date(start).getUTCFullYear(), 2, 1);
  for (const [from, to] of [[start - 2 * DAY, end + DAY], [march - 1000, march + 3 * DAY]]) {
    for (let next = cron.nextRun(new Date(from)); next && next < to; next = cron.nextRun(next)) {
      walls.add(next.getTime());
    }
  }
  const found = [...walls].sort((a, b) => a - b).map((wall) => {
    const guesses = [wall - DAY, wall + DAY].map((near) => wall - offset(zone, near));
    return Math.min(...guesses.filter((moment) => moment + offset(zone, moment) === wall)) + delay;
  });
  return found.filter((moment) => start < moment && moment <= end);
}

console.log(JSON.stringify(cases.map((one) => {
  try {
    return runs(one);
  } catch {
    return null;
  }
})));
