primes: main.c prime.c prime.h
	$(CC) -o $@ main.c prime.c
