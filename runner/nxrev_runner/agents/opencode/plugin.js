// Runs inside OpenCode. It runs a reply's tool calls in order, leaves the time limit of a command to
// the shell, and keeps the file tools, which work in OpenCode's own process, from what could hang
// or mislead that process. Any change to this file makes a new version of the agent.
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
  const lastInQueue = {};
  const endOf = new Map(); // by a call's id, which OpenCode makes unique within a reply
  let restoreTimeout;

  // OpenCode starts all the calls of a reply at once, in the reply's order. Submissions have their
  // own queue, so that a slow command cannot hold an answer back until the attempt is over.
  function awaitTurn(tool, callID) {
    const queue = tool.startsWith("grader_") ? "submissions" : "others";
    const previous = lastInQueue[queue];
    lastInQueue[queue] = new Promise((end) => endOf.set(callID, end));
    return previous;
  }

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
      await awaitTurn(tool, callID);
      for (const path of pathsOf(tool, args)) guard(tool, resolve(directory, path));
      const { timeout } = args;
      if (tool === "bash" && (timeout === undefined || (Number.isInteger(timeout) && timeout > 0))) {
        args.timeout = NEVER_MS;
        restoreTimeout = (env) => {
          if (timeout === undefined) delete args.timeout;
          else env[timeoutVariable] = String((args.timeout = timeout));
        };
      }
    },

    // By now OpenCode has read the arguments. The history must keep those that the model wrote.
    async "shell.env"(_, { env }) {
      restoreTimeout?.(env);
    },

    // Not "tool.execute.after", which OpenCode skips for a call that fails.
    event({ event }) {
      const part = event.properties?.part;
      if (["completed", "error"].includes(part?.state?.status)) endOf.get(part.callID)?.();
    },
  };
};
