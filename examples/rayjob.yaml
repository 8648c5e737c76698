# A sweep on Kubernetes, with KubeRay 1.5.1 or later. See docs/deploy.md.
# Set the image in both places, and the bucket in `entrypoint`.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: cgray
spec:
  entrypoint: >-
    cgray sweep benchmark=musl seeds=5
    cluster.max_workers=64 out=s3://my-bucket/musl resume=true
  backoffLimit: 5  # Each retry gets a new cluster, and resumes from the bucket.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  rayClusterSpec:
    rayVersion: "2.61.0"  # The image's, from requirements.lock.
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 60
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # Leaves the head's cores to the driver and the coordinators.
      template:
        spec:
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
          containers:
            - name: ray-head
              image: registry.example.com/cgray:0.1.0
              envFrom:  # Only the driver uses the bucket, so workers get no credentials.
                - secretRef:
                    name: cgray-s3
              resources:
                requests: {cpu: "2", memory: 6Gi}
                limits: {memory: 6Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 16  # With 4 CPUs each, this is cluster.max_workers.
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            terminationGracePeriodSeconds: 45  # On SIGTERM, Ray drains the node for up to 30 s.
            securityContext:
              runAsNonRoot: true
            containers:
              - name: ray-worker
                image: registry.example.com/cgray:0.1.0
                resources:  # limits.memory_mb for each CPU, and 2 GiB for Ray.
                  requests: {cpu: "4", memory: 18Gi}
                  limits: {cpu: "4", memory: 18Gi}
