# This code runs in other processes, on a stack that the sanitizers do not know.
%/envd/spawn/spawn_setup.o: private WARNINGS += -fno-sanitize=all
