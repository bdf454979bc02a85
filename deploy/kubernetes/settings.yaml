# Every worker option can be set here. Secrets go in a Secret named streamproc, under the same kind of names.
apiVersion: v1
kind: ConfigMap
metadata:
  name: streamproc
  labels:
    app.kubernetes.io/name: streamproc
data:
  STREAMPROC_BROKER: kafka:9092
  STREAMPROC_APP: streamproc
  STREAMPROC_DIMENSIONS: "2"
  # The most workers that can share the load. It cannot change without a reset.
  STREAMPROC_SHARDS: "4"
