#include "prime.h"

bool
is_prime(int number)
{
	for (int divisor = 2; divisor * divisor <= number; divisor++) {
		if (number % divisor == 0)
			return false;
	}
	return number > 1;
}
