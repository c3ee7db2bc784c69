// Scores contexts with a ridge policy, written from docs/snapshot-format.md and docs/method.md.
//
//   node examples/score.mjs shop.policy '{"device": "ios", "visits": 2}'
//
// It prints a line of JSON for each context: each action's mean, width and bounds.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

const sum = (values) => values.reduce((total, value) => total + value, 0);
const dot = (a, b) => sum(a.map((value, i) => value * b[i]));
const doubles = (bytes) =>
  Array.from({ length: bytes.length / 8 }, (_, i) => bytes.readDoubleLE(8 * i));

function readRecords(file) {
  if (file.toString("latin1", 0, 8) !== "SBPOLICY") throw Error("this is not a policy file");
  const records = new Map();
  for (let at = 8; at < file.length; ) {
    const keyEnd = at + 8 + file.readUInt32LE(at);
    const end = keyEnd + file.readUInt32LE(at + 4);
    const [key, value] = [file.subarray(at + 8, keyEnd), file.subarray(keyEnd, end)];
    if (value.readUInt32LE(4) !== 1) throw Error("the format is not 1");
    const payload = value.subarray(24);
    const digest = createHash("sha256").update(key).update(payload).digest("hex").slice(0, 32);
    if (digest !== value.toString("hex", 8, 24)) throw Error(`${key} is damaged`);
    records.set(key.toString(), { digest, payload });
    at = end;
  }
  return records;
}

// An integer id may have more digits than a JavaScript number holds.
const parseIndex = (bytes) =>
  JSON.parse(bytes.toString(), (_, value, { source }) =>
    /^-?\d{16,}$/.test(source) ? source : value,
  );

function readPolicy(path) {
  const records = readRecords(readFileSync(path));
  const part = (name, digests) =>
    Buffer.concat(
      digests.map((digest, n) => {
        const piece = records.get(`${name}/${n}`);
        if (piece?.digest !== digest) throw Error(`${name}/${n} is missing`);
        return piece.payload;
      }),
    );
  const manifest = JSON.parse(records.get("manifest").payload);
  const { settings, sections, parts } = parseIndex(part("index", manifest.index));
  const { ridge } = sections;
  if (!ridge || ridge.pages || settings.hash_features || settings.transform)
    throw Error("this reader takes ridge without shelves, item features, hashing or a transform");
  const floats = (name) => doubles(part(name, parts[name]));
  const [pulls, [height, width]] = [floats("pulls"), ridge.pulls_shape];
  const actions = ridge.actions.map(([id, , , epoch], a) => {
    const [packed, kept] = [floats(`action/${id}`), 2 ** (-(ridge.epoch - epoch) / 32)];
    const sums = (i, j) => (i < j ? sums(j, i) : kept * (packed[(i * (i + 1)) / 2 + j] ?? 0));
    const pull = (i) => (a < height && i < width ? pulls[a * width + i] : 0);
    return { id, ...solve(ridge, sums, ridge.prior_mean.map((mean, i) => mean + pull(i))) };
  });
  return { settings, ridge, actions };
}

// With A = G + Λ = LLᵀ over the columns that have a variance, `whiten` gives L⁻¹x.
function solve({ prior_variance: variance, centre, anchor }, sums, prior) {
  const live = [...variance.keys()].filter((i) => variance[i] > 0);
  const L = live.map(() => []);
  live.forEach((i, row) =>
    live.slice(0, row + 1).forEach((j, column) => {
      const A = sums(i, j) + anchor * centre[i] * centre[j] + (i === j ? 1 / variance[i] : 0);
      const rest = A - dot(L[row], L[column]);
      L[row].push(i === j ? Math.sqrt(rest) : rest / L[column][column]);
    }),
  );
  const whiten = (x) =>
    live.reduce((y, i, row) => [...y, (x[i] - dot(y, L[row])) / L[row][row]], []);
  const surprise = prior.map((_, i) => sums(i, 0) - sum(prior.map((mu, j) => sums(i, j) * mu)));
  return { prior, whiten, evidence: whiten(surprise) };
}

// The [name, value] of each feature.
function flatten(value, field) {
  if (value === null) return [];
  if (typeof value === "string") return [[[field, value], 1]];
  if (typeof value !== "object") return [[field, Number(value)]];
  if (Array.isArray(value) && value.some((item) => typeof item === "string"))
    return [...new Set(value)].flatMap((item) => flatten(item, field));
  return Object.entries(value).flatMap(([key, inner]) =>
    flatten(inner, field === undefined ? key : `${field}.${key}`),
  );
}

function score({ settings, ridge, actions }, context) {
  const columns = new Map(ridge.features.map((name, i) => [JSON.stringify(name), i + 2]));
  const topSlot = ["(position)", "(row)"].flatMap((axis) => {
    const places = ridge.features.filter((name) => Array.isArray(name) && name[0] === axis);
    return places.sort((a, b) => a[1] - b[1]).slice(0, 1).map((name) => [name, 1]);
  });
  const x = ridge.prior_mean.map((_, i) => (i === 1 && settings.intercept ? 1 : 0));
  let unknown = 0;
  for (const [name, value] of [...flatten(context), ...topSlot]) {
    const column = columns.get(JSON.stringify(name));
    if ([name].flat().some((text) => [...text].length > 200))
      throw Error("this reader does not shorten long names");
    if (ridge.prior_variance[column] > 0) x[column] += value;
    else if (value && (column || !isDropped(name, ridge.dropped_fields)))
      unknown += (settings.ridge === null ? 1 : value ** 2) / ridge.penalty;
  }
  const above = settings.alpha ?? (isThompson(settings) ? 1 : 1.5);
  const below = settings.alpha ?? 0.5;
  const scores = actions.map(({ id, prior, whiten, evidence }) => {
    const y = whiten(x);
    const [mean, width] = [dot(x, prior) + dot(y, evidence), Math.sqrt(dot(y, y) + unknown)];
    const error = ridge.noise * width;
    return [id, { mean, width, low: mean - below * error, high: mean + above * error }];
  });
  return Object.fromEntries(scores);
}

function isThompson({ strategy, explore }) {
  return strategy === "thompson" || (strategy === "auto" && explore === "thompson");
}

function isDropped(name, dropped) {
  const field = [name].flat()[0];
  let family = field.replace(/([\da-f]{8}|\d).*/is, "*");
  if (family === field) family = field.includes(".") ? field.replace(/[^.]*$/, "*") : null;
  const marks = ["(new fields)", !/^\d+$/.test(field) && family, Array.isArray(name) && field];
  return marks.some((mark) => dropped.includes(mark));
}

const [path, ...contexts] = process.argv.slice(2);
const policy = readPolicy(path);
for (const context of contexts) console.log(JSON.stringify(score(policy, JSON.parse(context))));
