"""What the live view asks for, under `/view`. The forms of these answers may change with any release."""
