const TOKEN = "evenhand-token";

export const hasToken = () => Boolean(sessionStorage.getItem(TOKEN));

export const keepToken = (token) => sessionStorage.setItem(TOKEN, token.trim());

// The link that the server prints has the token after "#", which is then kept out of the history.
export function takeTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  keepToken(token);
  history.replaceState(null, "", location.pathname + location.search);
}

// Gives {status, body} or {status, refusal}. The status is 0 if no answer could be read.
export async function ask(path, { headers = {}, seconds = 10, ...options } = {}) {
  const bearer = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
  const signal = AbortSignal.timeout(1000 * seconds);
  try {
    const response = await fetch(path, { ...options, signal, headers: { ...headers, ...bearer } });
    const body = await response.json();
    const { ok, status } = response;
    return ok ? { status, body } : { status, refusal: sentence(body.error.message) };
  } catch {
    return { status: 0, refusal: "The server does not answer." };
  }
}

const sentence = (words) => words[0].toUpperCase() + words.slice(1).replace(/\.?$/, ".");
