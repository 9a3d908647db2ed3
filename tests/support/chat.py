"""A chat with a Hermes dashboard, over its JSON-RPC socket."""

import asyncio

import aiohttp


async def through_proxy(url, token, web):
    """As the dashboard's own page connects, behind ClawManager's proxy."""
    reply = await web.post(f"{url}/api/auth/ws-ticket", params={"token": token})
    query = {"token": token, "ticket": (await reply.json())["ticket"]}
    return await web.ws_connect(f"{url}/api/ws", params=query)


async def on_novembers_page(url, token, web):
    """There the server holds the login and the ticket."""
    return await web.ws_connect(f"{url}/ws", params={"token": token})


def say(connect, text, timeout=120):
    """Starts a session, and returns the answer. `connect` opens the socket, given a client."""

    async def talk():
        options = {"raise_for_status": True, "timeout": aiohttp.ClientTimeout(timeout)}
        async with asyncio.timeout(timeout), aiohttp.ClientSession(**options) as web:
            socket = await connect(web)
            await socket.send_json({"jsonrpc": "2.0", "id": 1, "method": "session.create"})
            while (reply := await socket.receive_json()).get("id") != 1:
                pass
            turn = {"session_id": reply["result"]["session_id"], "text": text}
            submit = {"jsonrpc": "2.0", "id": 2, "method": "prompt.submit", "params": turn}
            await socket.send_json(submit)
            while True:
                reply = await socket.receive_json()
                event = reply.get("params", {})
                if event.get("type") == "message.complete":
                    return event["payload"]["text"]
                if "initialization timed out" in str(reply):  # Hermes gives its agent 30 s to load.
                    await socket.send_json(submit)
                else:
                    assert "error" not in (*reply, event.get("type")), reply

    return asyncio.run(talk())
