// fetch.mjs URL...: posts to each URL with the token, and prints a line for each reply.
for (const url of process.argv.slice(2)) {
  try {
    const headers = {Authorization: `Bearer ${process.env.API_KEY}`};
    const reply = await fetch(url, {method: "POST", body: '"hello"', headers});
    const text = await reply.text();
    console.log(reply.status, reply.headers.get("Sallyport-Reason") ?? text);
  } catch (error) {
    console.log("failed", String(error.cause ?? error));
  }
}
