# A sandbox as a Kubernetes pod. docs/containers.md says how to make its image and its Secret.
apiVersion: v1
kind: Pod
metadata:
  name: sandbox
spec:
  # runtimeClassName: gvisor  # For code that you do not trust, where the cluster has this class.
  automountServiceAccountToken: false
  enableServiceLinks: false  # Commands would inherit the addresses of the cluster's services.
  containers:
    - name: sandbox
      image: sandbox:1
      workingDir: /home/user
      command:
        - /bin/sh
        - -ec
        # Kubernetes lets every user change everything in an empty volume.
        - |
          chmod 755 /home/user
          chmod 1777 /tmp /var/tmp
          chown user: /home/user
          exec "$@"
        - sh
      args:
        - /usr/bin/envd
        - -isnotfc
        - -no-cgroups
        - -inherit-env
        - -user=user
        - -forward-addr=  # Servers on loopback stay there.
        - -token-file=/run/envd-secret/token
      ports:
        - name: envd
          containerPort: 49983
      startupProbe:
        httpGet: {path: /health, port: envd}
        periodSeconds: 1
        failureThreshold: 60
      readinessProbe:
        httpGet: {path: /health, port: envd}
        timeoutSeconds: 5
      livenessProbe:  # Patient, because commands share the CPU and a restart ends them all.
        httpGet: {path: /health, port: envd}
        timeoutSeconds: 10
        failureThreshold: 6
      resources:
        requests: {cpu: 100m, memory: 1Gi}
        limits: {memory: 1Gi, ephemeral-storage: 10Gi}
      securityContext:
        runAsUser: 0  # The daemon alone. Commands run as user, and cannot become root.
        runAsGroup: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        seccompProfile: {type: RuntimeDefault}
        capabilities:
          drop: [ALL]
          add: [CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID]
      volumeMounts:
        - {name: token, mountPath: /run/envd-secret, readOnly: true}
        - {name: state, mountPath: /run/e2b}
        - {name: home, mountPath: /home/user}
        - {name: tmp, mountPath: /tmp}
        - {name: var-tmp, mountPath: /var/tmp}
  volumes:
    - name: token
      secret:
        secretName: sandbox
        defaultMode: 256  # 0400. Do not set fsGroup, which would let that group read it.
    - {name: state, emptyDir: {medium: Memory}}
    - {name: home, emptyDir: {}}
    - {name: tmp, emptyDir: {}}
    - {name: var-tmp, emptyDir: {}}
