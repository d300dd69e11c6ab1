/* Runs a target over the files named, in a build that has no libFuzzer. */
#include "base/file.h"
#include "fuzz.h"

int
main(int argc, char **argv)
{
	struct error error;

	require(argc > 1, "there are inputs to replay");
	for (int i = 1; i < argc; i++) {
		struct buf input = {0};

		if (file_read(argv[i], &input, &error) != 0)
			fatal("%s", error.message);
		LLVMFuzzerTestOneInput((const uint8_t *)buf_span(&input).data, input.len);
		buf_free(&input);
	}
	printf("%s: replayed %d inputs\n", argv[0], argc - 1);
	return 0;
}
