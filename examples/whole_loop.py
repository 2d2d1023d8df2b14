"""A coaching app's whole loop: make a driver's key, upload an outing with it, hear of it by webhook, and
fetch the debrief. Needs subskill-client and standardwebhooks.

This receiver is on the server's own machine, so the server must be told that it may call there:

    SUBSKILL_WEBHOOK_PRIVATE_HOSTS=127.0.0.1 subskill serve

Then, with a logger's file of several laps:

    export SUBSKILL_API_KEY=$(subskill keys admin)
    python examples/whole_loop.py OUTING.csv --driver p7 --context cota
"""

import argparse
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import SimpleQueue

from standardwebhooks import Webhook, WebhookVerificationError

from subskill_client import Client

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("outing")
parser.add_argument("--driver", required=True)
parser.add_argument("--context", required=True)
parser.add_argument("--domain", default="racing")
given = parser.parse_args()

heard = SimpleQueue()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            event = Webhook(webhook["secret"]).verify(body, dict(self.headers))
        except WebhookVerificationError:
            self.send_error(401)
            return
        # Answer at once, and work afterwards. An event may come twice: its `webhook-id` is then the same.
        self.send_response(204)
        self.end_headers()
        if event["participant"] == given.driver:
            heard.put(event)


with Client() as backend, HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
    # The app's server subscribes once, and gives each driver's phone a key that sees nobody else.
    address = f"http://127.0.0.1:{receiver.server_port}/"
    webhook = backend.create_webhook(address, types=["trials.added"], domains=[given.domain])
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    try:
        key = backend.create_key(
            "a driver's phone",
            "write",
            domains=[given.domain],
            participants=[given.driver],
            expires_at=datetime.now(UTC) + timedelta(hours=1),
        )
        with Client(key=key["key"]) as phone:
            driver = phone.domain(given.domain).participant(given.driver)
            upload = driver.upload(given.outing, given.context)
            if upload["new"]:
                event = heard.get(timeout=60)
                print(f"Webhook: {event['type']} for {event['participant']} in {event['data']['context']}.")
            else:
                print("The server had this outing already, so there is no event.")

            # Here the app's server would notify the phone, which then asks:
            debrief = driver.debrief(given.context)
            print(f"Debrief of {debrief['trials']} laps: {debrief['summary']}")
    finally:
        receiver.shutdown()
        backend.delete_webhook(webhook["id"])
