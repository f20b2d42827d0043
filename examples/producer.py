"""Send one response's two scores. Any Kafka client, key and compression will do; this one comes with Raterwatch.

It reads the variables of docs/going-live.md, and no config file.
"""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

from kafka import KafkaProducer

login = {}
if "RATERWATCH_KAFKA_USERNAME" in os.environ:
    login = {
        "security_protocol": "SASL_SSL",
        "ssl_cafile": os.environ.get("RATERWATCH_KAFKA_CA"),
        "sasl_mechanism": os.environ.get("RATERWATCH_KAFKA_MECHANISM", "SCRAM-SHA-512"),
        "sasl_plain_username": os.environ["RATERWATCH_KAFKA_USERNAME"],
        "sasl_plain_password": Path(os.environ["RATERWATCH_KAFKA_PASSWORD_FILE"]).read_text().strip(),
    }
# With weaker acks, Kafka can take a score that no monitor will ever see. A repeat is harmless, so retry freely.
producer = KafkaProducer(bootstrap_servers=os.environ.get("RATERWATCH_KAFKA", "127.0.0.1:9092"), acks="all", **login)
topic = os.environ.get("RATERWATCH_NAMESPACE", "raterwatch") + ".scores"

# Both sides must spell these three alike, or their scores will not pair.
response = {"administration": "trial", "item": "3", "response": "c17-3"}
for score in (
    {"role": "machine", "rater": "engine-1", "score": 2.71, "candidate": "c17", "groups": {"language": "German"}},
    {"role": "h1", "rater": "r042", "score": 3},
):
    event = response | score | {"time": datetime.now(UTC).isoformat()}
    producer.send(topic, json.dumps(event).encode()).get(timeout=30)
producer.close()
