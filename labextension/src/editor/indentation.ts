/**
 * Indentation, from a stack of the constructs that are open.
 *
 * In a cell, what starts in column 1 is a new item, and what is indented continues the one above.
 * So a line after a complete definition must not be indented, and one inside a definition must be.
 */

import type { Kind } from "./tokens";

export const STEP = 2;

/** A construct is `unfinished` until its `in`, `else`, `do`, `=` or closing bracket. */
interface Construct {
  readonly opener: string;
  /** Where keywords that continue it, such as `else`, line up. */
  readonly column: number;
  /** The indentation of the lines inside it. */
  readonly inside: number;
  readonly unfinished: boolean;
}

export interface Layout {
  open: readonly Construct[];
  /** Whether the last token could end an expression. */
  complete: boolean;
}

export interface Token {
  kind: Kind;
  text: string;
  column: number;
  lineIndent: number;
}

const DECLARATION = /^(def|entry|type|module|val|open|import|include|local)$/;
const OPENER_OF = new Map([
  [")", "("],
  ["]", "["],
  ["}", "{"],
  ["in", "let"],
  ["then", "if"],
  ["else", "if"],
  ["do", "loop"],
  ["for", "loop"],
  ["while", "loop"],
  ["case", "match"],
]);

/** Lines that are indented anew as they are typed, since they continue what is above. */
export const CONTINUATION =
  /^\s*(?:[)\]}]|(?:in|then|else|do|for|while|with|case|def|entry) |(?:[+*/<>=|&^]+|-) )$/;

function lastIndex(open: readonly Construct[], test: (construct: Construct) => boolean): number {
  return open.map(test).lastIndexOf(true);
}

/** The position of the construct that a keyword or closing bracket belongs to, or -1. */
function ownerOf(open: readonly Construct[], text: string): number {
  const opener = OPENER_OF.get(text);
  return lastIndex(open, (each) => each.opener === opener && (each.unfinished || text === "case"));
}

/** The stack without the constructs that need nothing more. */
function awaited(open: readonly Construct[]): readonly Construct[] {
  return open.slice(0, lastIndex(open, (each) => each.unfinished) + 1);
}

/** The stack up to the innermost module body, where a declaration may start. */
function enclosingModule(open: readonly Construct[]): readonly Construct[] {
  return open.slice(0, lastIndex(open, (each) => each.opener === "{") + 1);
}

export function advance(layout: Layout, token: Token): void {
  const continues = token.kind === "operator" || token.text === "case" || token.text === "with";
  if (token.column === 0 && layout.complete && !continues && !awaited(layout.open).length) {
    layout.open = [];
  }
  layout.open = openAfter(layout, token);
  const wantsMore = token.kind === "keyword" || token.kind === "operator";
  layout.complete = !wantsMore && !/^[([{,:.]$/.test(token.text);
}

function openAfter({ open, complete }: Layout, token: Token): readonly Construct[] {
  const { text, column, lineIndent } = token;
  const start = (at: number, unfinished = true): Construct => ({
    opener: text,
    column: at,
    inside: lineIndent + STEP,
    unfinished,
  });
  const top = open.at(-1);
  if (DECLARATION.test(text)) {
    return [...enclosingModule(open), start(lineIndent, text === "def" || text === "entry")];
  }
  switch (text) {
    case "(":
    case "[":
    case "{":
    case "match":
      return [...open, start(lineIndent)];
    case "if":
      return [...open, start(top?.opener === "if" && !top.unfinished ? top.column : column)];
    case "loop":
      return [...open, start(column)];
    case "let": {
      // In a run of `let`s, each ends the one before it.
      const outer = complete ? awaited(open) : open;
      const run = complete && outer.at(-1)?.opener === "let";
      return [...(run ? outer.slice(0, -1) : outer), { ...start(column), inside: column + STEP }];
    }
    case "=":
      return top && DECLARATION.test(top.opener)
        ? [...open.slice(0, -1), { ...top, unfinished: false }]
        : open;
  }
  const position = ownerOf(open, text);
  const owner = open[position];
  if (!owner) return open;
  const outer = open.slice(0, position);
  if (token.kind === "bracket") return outer;
  const unfinished = text === "then" || text === "for" || text === "while";
  // The `in` of `for x in xs` ends no `let`.
  if (text === "in" && awaited(open).at(-1) !== owner) return open;
  return [...outer, { ...owner, inside: lineIndent + STEP, unfinished }];
}

/** The indentation of a line that starts with `text`. `split` says that it was cut off another. */
export function indentation({ open, complete }: Layout, text: string, split: boolean): number {
  const first = /^\s*([\w']+|--|\S|)/.exec(text)?.[1] ?? "";
  if (DECLARATION.test(first)) return enclosingModule(open).at(-1)?.inside ?? 0;
  const owner = open[ownerOf(open, first)];
  if (owner) return owner.column;
  const continues = /^(with|[+*/<>=|&^-])$/.test(first) || (split && !/^(let|--|)$/.test(first));
  if (!complete || continues) return open.at(-1)?.inside ?? (continues ? STEP : 0);
  const waiting = awaited(open).at(-1);
  if (!waiting) return 0;
  if (DECLARATION.test(waiting.opener)) return waiting.inside + STEP;
  return /^[([{]$/.test(waiting.opener) ? waiting.inside : waiting.column;
}
