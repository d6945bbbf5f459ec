/** A line of Python with its keywords, strings, numbers and comment set apart. */

const TOKEN =
  /(#.*)|("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|\b(and|as|assert|class|def|elif|else|for|if|in|is|lambda|not|or|raise|return|while|with|yield)\b|\b(\d[\d.e]*|None|True|False)\b/;
const KINDS = ["", "comment", "string", "keyword", "literal"];
const LONGEST_LINE = 400;

export function Python({ code }: { code: string }) {
  // `split` gives the plain text before each token, and then every group of the pattern.
  const pieces = code.length > LONGEST_LINE ? [code] : code.split(TOKEN);
  return (
    <code>
      {pieces.map((text, i) =>
        text && i % KINDS.length ? (
          <span key={i} class={KINDS[i % KINDS.length]}>
            {text}
          </span>
        ) : (
          text
        ),
      )}
    </code>
  );
}
