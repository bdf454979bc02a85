# Any worker answers any query, so requests may go to whichever is ready.
apiVersion: v1
kind: Service
metadata:
  name: streamproc
  labels:
    app.kubernetes.io/name: streamproc
spec:
  selector:
    app.kubernetes.io/name: streamproc
  ports:
    - {name: http, port: 6066, targetPort: http}
