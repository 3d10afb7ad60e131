# Goes with ../kubernetes/server.yaml. Needs a Secret `tilegate-gateway` with api-key, and with
# tls.crt, tls.key and ca.crt for calling the server. Set --icap-allow to your proxies' addresses.
apiVersion: v1
kind: Service
metadata:
  name: tilegate-gateway
spec:
  selector:
    app.kubernetes.io/name: tilegate-gateway
  sessionAffinity: ClientIP # a resumed download passes only where its start was seen
  ports:
    - {name: icap, port: 1344, targetPort: icap}
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tilegate-gateway
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: tilegate-gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tilegate-gateway
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: tilegate:0.1.0
          command: [tilegate, gateway]
          args:
            - --url=tilegate:8001
            - --tls-ca=/etc/tilegate/gateway/ca.crt
            - --tls-cert=/etc/tilegate/gateway/tls.crt
            - --tls-key=/etc/tilegate/gateway/tls.key
            - --icap-host=0.0.0.0
            - --icap-allow=192.0.2.0/24
            - --http-host=0.0.0.0
            - --api-key-file=/etc/tilegate/gateway/api-key
          ports:
            - {name: icap, containerPort: 1344}
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Not /health, which follows the server's: without the server the gateway still has to
          # pass pages and withhold images, or the proxies would serve nothing at all.
          readinessProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /, port: http}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: 5} # to leave the Service before it stops answering
          volumeMounts:
            - {name: secrets, mountPath: /etc/tilegate/gateway, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: tilegate-gateway, defaultMode: 288} # 0440
