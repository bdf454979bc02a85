"""Group support messages by topic, as the last step of a scikit-learn pipeline. Needs no Kafka.

TF-IDF and SVD make the embeddings here, so nothing is downloaded. Any transformer that gives vectors will do.
"""

import random

from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from streamproc import StreamClusterer

TOPICS = [
    "refund invoice charged twice payment card billing receipt money bank",
    "password login locked reset account code email sign forgot access",
    "parcel delivery late courier tracking address shipped arrived box missing",
]
dice = random.Random(0)
messages = [" ".join(dice.sample(topic.split(), 6)) for topic in TOPICS for _ in range(200)]

pipeline = make_pipeline(TfidfVectorizer(), TruncatedSVD(16, random_state=0), StreamClusterer(metric="cosine"))
labels = pipeline.fit_predict(messages)
print(f"{len(set(labels) - {-1})} clusters")

questions = [
    "my card was charged twice, please refund the payment",
    "I need the invoice and a receipt for my bank, billing has the money",
    "forgot my password and the account is locked, login reset fails",
    "the parcel is late and the courier's tracking shows no delivery",
]
for question, cluster in zip(questions, pipeline.predict(questions), strict=True):
    print(cluster, question)
