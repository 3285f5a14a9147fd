// Requests to the server. A refusal is thrown as an Error with the server's one line.

export class Unreachable extends Error {}

async function request(method, path, body, signal) {
  let response;
  try {
    response = await fetch("/api/" + path, { method, signal, body: body && JSON.stringify(body) });
  } catch (error) {
    throw signal?.aborted ? error : new Unreachable("burstfuse does not answer.");
  }
  if (response.status == 403) throw new Unreachable(await response.text());
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export const get = async (path, signal) => (await request("GET", path, undefined, signal)).json();
export const post = async (path, body = {}) => (await request("POST", path, body)).json();
export const remove = path => request("DELETE", path);

/** Returns { bitmap, view, size, provisional }. */
export async function picture(path, body, signal) {
  const response = await request("POST", path, body, signal);
  const about = JSON.parse(response.headers.get("Burstfuse-Picture"));
  return { ...about, bitmap: await createImageBitmap(await response.blob()) };
}

export const libraryPath = library => `libraries/${library.token}`;
export const burstPath = (library, number) => `${libraryPath(library)}/bursts/${number}`;
export const thumbnailAddress = (library, file) => `/api/${libraryPath(library)}/files/${file}/thumbnail`;
