/** Futhark's tokens, as in the compiler's `syntax/lexer.py`. None spans two lines. */

import type { StringStream } from "@codemirror/language";

/** The names of CodeMirror's highlighting tags. */
export type Kind =
  | "comment"
  | "keyword"
  | "bool"
  | "number"
  | "string"
  | "atom"
  | "meta"
  | "operator"
  | "bracket"
  | "punctuation"
  | "variableName"
  | "variableName.standard"
  | "variableName.definition";

const NAME_END = "(?![\\w'])";

function anyOf(words: string): RegExp {
  return new RegExp(`^(?:${words.replaceAll(" ", "|")})${NAME_END}`);
}

export const KEYWORDS =
  "assert case def do else entry for if import in include let local loop match module open then " +
  "type val while with";

const TOKENS: [Kind, RegExp][] = [
  ["comment", /^--.*/],
  ["keyword", anyOf(KEYWORDS)],
  ["bool", anyOf("true false")],
  ["variableName.standard", anyOf("bool [iu](?:8|16|32|64) f(?:16|32|64)")],
  ["variableName", /^[a-zA-Z_][\w']*/],
  ["number", /^0[xX]\w+(?:\.\w+[pP][+-]?\w+)?|^\d[\d_]*(?:\.\d[\d_]*)?(?:[eE][+-]\d)?\w*/],
  ["string", /^"(?:[^"\\]|\\.)*"?|^'(?:[^'\\]|\\.[\da-fA-F]*)'/],
  ["meta", /^#\[[^\]]*\]?/],
  ["atom", /^#[a-zA-Z_][\w']*/],
  ["operator", /^(?:[-+*/%=!><|&^][-+*/%=!><|&^.]*|\.\.[.<>]?|:>|\\|`[\w'.]+`)/],
  ["bracket", /^[()[\]{}]/],
];

/** Reads the token at which the stream stands. */
export function readToken(stream: StringStream): Kind {
  for (const [kind, pattern] of TOKENS) {
    if (stream.match(pattern)) return kind;
  }
  stream.next();
  return "punctuation";
}
