// Runs inside OpenCode. It leaves the time limit of a command to the shell, and keeps the file
// tools, which work in OpenCode's own process, from what could hang or mislead that process.
import { statSync } from "node:fs";
import { resolve } from "node:path";

const NEVER_MS = 2 ** 31 - 1000;
// `read` goes through every line, however few it shows. A command's whole output still fits.
const MAX_READ_BYTES = 9 << 20;
const MAX_CHANGED_BYTES = 1 << 20; // comparing two versions takes more than linear time
const PATCHED = /^\s*\*\*\* (?:Add File|Update File|Delete File|Move to):([^]*)$/;

function pathsOf(tool, { filePath, patchText }) {
  if (["read", "write", "edit"].includes(tool) && typeof filePath === "string") return [filePath];
  if (tool !== "apply_patch" || typeof patchText !== "string") return [];
  return patchText.split("\n").flatMap((line) => PATCHED.exec(line)?.[1].trim() ?? []);
}

export default async ({ directory }, { permission, openFolders, timeoutVariable }) => {
  const timeouts = new Map();

  function guard(tool, path) {
    if (path !== "/" && !openFolders.some((folder) => `${path}/`.startsWith(`${folder}/`))) {
      throw new Error(`${path} is closed to this tool. Use ${directory}, /tmp or the bash tool.`);
    }
    const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    if (size > (tool === "read" ? MAX_READ_BYTES : MAX_CHANGED_BYTES)) {
      throw new Error(`${path} is too large for this tool. Use the bash tool.`);
    }
  }

  return {
    // Until this has run no tool is allowed, so an attempt without the plugin is a fault.
    config(config) {
      config.permission = permission;
    },

    async "tool.execute.before"({ tool, callID }, { args }) {
      for (const path of pathsOf(tool, args)) guard(tool, resolve(directory, path));
      const { timeout } = args;
      if (tool === "bash" && (timeout === undefined || (Number.isInteger(timeout) && timeout > 0))) {
        timeouts.set(callID, [...(timeouts.get(callID) ?? []), [args, timeout]]);
        args.timeout = NEVER_MS;
      }
    },

    // By now OpenCode has read the arguments. The history must keep those that the model wrote.
    async "shell.env"({ callID }, { env }) {
      const [args, timeout] = timeouts.get(callID)?.shift() ?? [{}];
      if (timeout === undefined) delete args.timeout;
      else env[timeoutVariable] = String((args.timeout = timeout));
    },
  };
};
