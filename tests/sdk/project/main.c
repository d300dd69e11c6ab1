/* Prints the primes below 20, waits for a line of input, and exits with their count. */

#include <stdio.h>

#include "prime.h"

int
main(void)
{
	int count = 0;

	for (int number = 0; number < 20; number++) {
		if (is_prime(number)) {
			printf("%d\n", number);
			count++;
		}
	}
	fflush(stdout);
	getchar();
	fprintf(stderr, "found %d\n", count);
	return count;
}
