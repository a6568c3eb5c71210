"""What the tests of real clients share: the programs in clients/, and what an origin and the journal must show."""
from . import REPOSITORY
from .scenario import SECRET

CLIENTS = REPOSITORY / "tests/e2e/clients"


def client_program(sallyport, name):
    """A copy in the working folder, where a sandbox sees it."""
    return sallyport.write(name, (CLIENTS / name).read_bytes())


def policy_with_token(sallyport, rules):
    """A policy of these rules, with the credential `api`, whose token is in $API_KEY."""
    sallyport.policy('credentials: {api: {secret: "store://api", env: API_KEY}}\n' + rules)
    sallyport.set_secret("api", SECRET)


def logins(origin):
    return {request.headers["Authorization"] for request in origin.requests}


def assert_denied(sallyport, reason):
    """For a client whose own words would not tell a refusal from any other failure."""
    sallyport.wait_events({"action_id": 2, "status_detail": reason})
