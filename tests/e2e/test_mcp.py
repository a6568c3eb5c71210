"""`mcp` rules between the official SDK's clients and its server, in both generations of the protocol."""
import json
import os
import shutil
from pathlib import Path

import pytest

from support import need
from support.program import read_line
from support.programs import CLIENTS, policy_with_token
from support.scenario import SECRET

RULES = """
allow:
  - host: mcp.example.com
    paths: /mcp
    credential: api
    mcp: {tools: [{name: read, arguments: {/path: "docs/**"}}]}
"""


@pytest.fixture(scope="module")
def sdk(scratch):
    """A folder that every user can read, with the two programs and their libraries."""
    folders = map(Path, os.environ.get("SALLYPORT_TEST_TOOLS", "").split(":"))
    libraries = next((each for each in folders if (each / "@modelcontextprotocol").exists()), None)
    if not libraries:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("the MCP SDK is not installed")
    shutil.copytree(libraries, scratch / "mcp/node_modules", ignore=shutil.ignore_patterns("*.map", "*.ts", "*.?ts"))
    for name in ("mcp_client.mjs", "mcp_server.mjs"):
        shutil.copyfile(CLIENTS / name, scratch / "mcp" / name)
    return scratch / "mcp"


@pytest.mark.parametrize("generation, error", [("legacy", "McpError"), ("modern", "ProtocolError")])
def test_the_sdk_calls_an_allowed_tool_and_gets_an_error_for_another(sallyport, sdk, authority, address_of, generation,
                                                                     error):
    policy_with_token(sallyport, RULES)
    server = sallyport.spawn([need("node"), sdk / "mcp_server.mjs", address_of("mcp.example.com"),
                              *authority.issue("mcp.example.com")], env={"SECRET": SECRET})
    assert read_line(server.stdout) == "listening\n", server.stderr.read()
    done = sallyport.run(["node", sdk / "mcp_client.mjs", generation, "https://mcp.example.com/mcp"], ["--ro", sdk])

    listed, other_tool, other_path, allowed = map(json.loads, done.stdout.splitlines())
    assert (listed, allowed) == (["read", "erase"], "read docs/a")
    for refused in (other_tool, other_path):
        assert (refused["kind"], refused["code"], refused["data"]["reason"]) == (error, -31403, "condition_not_met")
    assert read_line(server.stdout) == f"{generation} read docs/a\n"
    [denied] = sallyport.wait_events({"action_id": 2, "unmapped.tool": "erase"})
    assert denied["metadata"]["uid"] == other_tool["data"]["request_id"]
    sallyport.wait_events({"action_id": 1, "unmapped.tool": "read"})
