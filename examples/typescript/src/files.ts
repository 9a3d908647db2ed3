// A skill's files: on disk, in a zip, and as a hash.
import { createHash } from "node:crypto";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { unzipSync, zipSync } from "fflate";

/** Content by path, relative to the skill's folder. */
export type Files = Map<string, Uint8Array>;

export const isPlainName = (name: string) => !/^\.{0,2}$|[/\\\0]/.test(name);

/** Leaves out links and hidden files. They do not count in the hash, and can hold secrets. */
export function readFolder(root: string, prefix = "", files: Files = new Map()): Files {
  for (const entry of fs.readdirSync(join(root, prefix), { withFileTypes: true })) {
    if (entry.name.startsWith(".")) continue;
    const path = prefix + entry.name;
    if (entry.isDirectory()) readFolder(root, `${path}/`, files);
    else if (entry.isFile()) files.set(path, fs.readFileSync(join(root, path)));
  }
  return files;
}

export function writeFolder(root: string, files: Files): void {
  for (const [path, bytes] of files) {
    fs.mkdirSync(dirname(join(root, path)), { recursive: true });
    fs.writeFileSync(join(root, path), bytes);
  }
}

export function contentMd5(files: Files): string {
  const entries = new Map<string, Uint8Array | "dir">();
  for (const [untrimmed, bytes] of files) {
    const path = untrimmed.trim();
    if (path.split("/").some((segment) => segment.startsWith("."))) continue;
    entries.set(path, bytes);
    for (let dir = dirname(path); dir !== dirname(dir); dir = dirname(dir)) entries.set(dir, "dir");
  }
  // The order is by UTF-8 bytes, where JavaScript's own is by UTF-16 units.
  const sorted = [...entries].sort(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
  const md5 = createHash("md5");
  for (const [path, content] of sorted) {
    if (content === "dir") md5.update(`${path}\ndir\n`);
    else md5.update(`${path}\nfile\n`).update(content).update("\n");
  }
  return md5.digest("hex");
}

export function pack(top: string, files: Files): Uint8Array {
  return zipSync(Object.fromEntries([...files].map(([path, bytes]) => [`${top}/${path}`, bytes])));
}

export function unpack(zip: Uint8Array): Files {
  const files: Files = new Map();
  const tops = new Set<string>();
  for (const [name, bytes] of Object.entries(unzipSync(zip))) {
    if (name.endsWith("/")) continue;
    const [top = "", ...rest] = name.split("/");
    if (rest.length === 0 || ![top, ...rest].every(isPlainName)) {
      throw new Error(`the package has an unsafe path: ${name}`);
    }
    tops.add(top);
    files.set(rest.join("/"), bytes);
  }
  if (tops.size !== 1) throw new Error("the package must have exactly one top folder");
  return files;
}
